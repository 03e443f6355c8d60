package keyfuncs

import "strings"

// A forwarding header lists addresses, and each proxy adds one on the right. The client can forge the
// left part, so these functions read from the right.

// A hopReader cuts the last hop from a line of a forwarding header.
type hopReader func(line string) (rest string, hop address, more bool)

func hopReaderFor(header string) hopReader {
	switch header {
	case "Forwarded":
		return lastForwarded
	case "Cloudfront-Viewer-Address":
		return viewerAddress
	}
	return lastListed
}

func lastListed(line string) (rest string, hop address, more bool) {
	comma := strings.LastIndexByte(line, ',')
	return line[:max(comma, 0)], parseAddress(strings.TrimSpace(line[comma+1:])), comma >= 0
}

// viewerAddress reads CloudFront's form, which always has a port and never has brackets.
func viewerAddress(line string) (rest string, hop address, more bool) {
	return "", parseAddress(strings.TrimSpace(line[:max(strings.LastIndexByte(line, ':'), 0)])), false
}

// lastForwarded reads an element of RFC 7239.
func lastForwarded(line string) (rest string, hop address, more bool) {
	rest, element, more := cutLastUnquoted(line, ',')
	for pair, left := "", true; left; {
		element, pair, left = cutLastUnquoted(element, ';')
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(strings.TrimSpace(name), "for") {
			return rest, parseAddress(strings.Trim(value, "\" \t")), more
		}
	}
	return rest, address{}, more
}

// cutLastUnquoted skips quoted text, where a proxy may repeat the client's words, as in host="...".
func cutLastUnquoted(text string, separator byte) (before, after string, found bool) {
	quoted := false
	for i := len(text) - 1; i >= 0; i-- {
		switch {
		case text[i] == '"' && (!quoted || i == 0 || text[i-1] != '\\'):
			quoted = !quoted
		case text[i] == separator && !quoted:
			return text[:i], text[i+1:], true
		}
	}
	return "", text, false
}
