package main

const ballastSize = 16 << 20

// ballast is never read or written, so it takes no physical memory. The garbage collector still counts it as live.
var ballast []byte

// collectGarbageRarely is for a command that loads a source and then ends. Loading makes much garbage
// while the heap is small, and the ballast spares the command most of its garbage collections.
// A command that keeps running must not call it: the process would hold that much more garbage for good.
func collectGarbageRarely() {
	if ballast == nil {
		ballast = make([]byte, ballastSize)
	}
}
