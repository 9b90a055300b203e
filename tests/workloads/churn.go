// A Go program with a function and a method, for the tests of names.
package main

type mill struct{ state uint32 }

//go:noinline
func (m *mill) turn() {
	m.state = m.state*m.state + 1
}

func main() {
	new(mill).turn()
}
