package awssim

import (
	"strconv"
	"strings"
)

// paging says how a call splits its result into pages.
type paging struct {
	// sizeParam and tokenParam are the names of the call's two parameters.
	sizeParam, tokenParam string
	minSize, maxSize      int
	// defaultSize applies if the call gives no size. Zero stands for everything.
	defaultSize int
	// errorCode is the code for a bad size or token.
	errorCode string
}

var (
	ec2Paging = paging{
		sizeParam: "MaxResults", tokenParam: "NextToken",
		minSize: 5, maxSize: 1000,
		errorCode: "InvalidParameterValue",
	}
	prefixListPaging = paging{
		sizeParam: "MaxResults", tokenParam: "NextToken",
		minSize: 1, maxSize: 100, defaultSize: 100,
		errorCode: "InvalidParameterValue",
	}
	balancerPaging = paging{
		sizeParam: "PageSize", tokenParam: "Marker",
		minSize: 1, maxSize: 400, defaultSize: 400,
		errorCode: "ValidationError",
	}
)

// tokenPrefix starts every token. The rest is the index of the page's first item.
const tokenPrefix = "from-"

// page returns the items that a call asks for, and the token of the next page if there is one.
func page[Item any](p params, how paging, items []Item) (some []Item, nextToken string, err error) {
	size := how.defaultSize
	if text, given := p[how.sizeParam]; given {
		size, err = strconv.Atoi(text)
		if err != nil || size < how.minSize || size > how.maxSize {
			return nil, "", refuse(how.errorCode, "%s must be from %d to %d", how.sizeParam, how.minSize, how.maxSize)
		}
	}

	start := 0
	if token := p[how.tokenParam]; token != "" {
		start, err = strconv.Atoi(strings.TrimPrefix(token, tokenPrefix))
		if err != nil || start < 0 {
			return nil, "", refuse(how.errorCode, "Invalid value '%s' for %s", token, how.tokenParam)
		}
	}

	rest := items[min(start, len(items)):]
	if size == 0 || len(rest) <= size {
		return rest, "", nil
	}
	return rest[:size], tokenPrefix + strconv.Itoa(start+size), nil
}
