// Package bench times this library beside other Go rate limiters, and prints the tables of
// docs/performance.md. Run it with make bench.
package bench
