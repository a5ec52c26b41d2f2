// Package e2e runs the plugin as a user would, as a process.
//
// Without a build tag, its tests run against simulators and need nothing but Go. With the tag e2e, the same tests run
// the built binaries against real Keystone, Neutron and Octavia, and the files named real_*_test.go add what needs
// other real servers. Use "make test" and "make e2e".
package e2e
