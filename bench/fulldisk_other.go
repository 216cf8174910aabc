//go:build !linux

package main

func revokeOnAFullDisk() {}

func runsAgain() bool { return false }
