// Package soak holds the long test of three replicas while Redis fails. Run it with make soak.
package soak
