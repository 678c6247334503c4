package web

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"

	"channeld.io/channeld/internal/source/filetree"
)

// readBody returns the file that a reply carries, within the limit on its size.
func readBody(reply *http.Response) ([]byte, error) {
	body, err := filetree.ReadLimited(reply.Body, reply.ContentLength)
	if err != nil {
		return nil, err
	}
	encoding := strings.ToLower(reply.Header.Get("Content-Encoding"))
	if encoding != "gzip" && encoding != "x-gzip" {
		return body, nil
	}
	// Some servers declare the compression of a .tar.gz file as its Content-Encoding. Such a file stays compressed,
	// so that it gets the same limits and the same checksum as any other archive.
	if isZippedTar(body) {
		return body, nil
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the reply's Content-Encoding is gzip, and its body is not: %w", err)
	}
	return filetree.ReadLimited(unzipped, -1)
}

func isZippedTar(data []byte) bool {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return false
	}
	_, err = tar.NewReader(unzipped).Next()
	return err == nil
}
