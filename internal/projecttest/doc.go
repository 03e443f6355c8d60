// Package projecttest checks the project as a whole: its import graph, its docs and its picture.
package projecttest
