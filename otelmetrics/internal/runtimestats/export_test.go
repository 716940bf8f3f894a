package runtimestats

// StartCgroup lets the tests give a folder of sample files.
var StartCgroup = startCgroup
