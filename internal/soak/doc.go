// Package soak holds the long test of three replicas while Redis fails, and while a replica is flooded and
// paused. Run it with make soak.
package soak
