// Package adaptertest holds the one table of HTTP behaviours, and runs it against every adapter on
// loopback servers.
package adaptertest
