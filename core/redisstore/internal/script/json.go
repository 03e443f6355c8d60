package script

import "strconv"

// An object is JSON text that ends in an open object, and a list one that ends in an open list. Their
// names and words are this package's, and need no escaping.
type (
	object []byte
	list   []byte
)

func separated(text []byte) []byte {
	if last := text[len(text)-1]; last != '{' && last != '[' {
		return append(text, ',')
	}
	return text
}

func (o object) name(name string) []byte {
	return append(append(append(separated(o), '"'), name...), '"', ':')
}

func (o object) number(name string, n int64) object { return strconv.AppendInt(o.name(name), n, 10) }

func (o object) real(name string, x float64) object {
	return strconv.AppendFloat(o.name(name), x, 'g', -1, 64)
}

func (o object) word(name, word string) object {
	return append(append(append(o.name(name), '"'), word...), '"')
}

func (o object) flag(name string, set bool) object {
	if set {
		return append(o.name(name), "true"...)
	}
	return o
}

func (o object) object(name string) object { return append(o.name(name), '{') }
func (o object) list(name string) list     { return append(o.name(name), '[') }
func (o object) close() object             { return append(o, '}') }

func (l list) number(n int) list { return strconv.AppendInt(separated(l), int64(n), 10) }
func (l list) object() object    { return append(separated(l), '{') }
func (l list) close() object     { return object(append(l, ']')) }
