// Package inside is a sandbox's init: the first process in its namespaces, which builds its
// world, gives up its privileges and becomes the command.
//
// Importing it is enough to make a program serve as one. It takes the process over while
// packages are still being initialised, so each import that it gains slows every start.
package inside
