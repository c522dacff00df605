//go:build !cgo

package gbdtlr

import "errors"

func openONNX([]byte, Options, *description) (engine, error) {
	return nil, errors.New("it is not a native file, and an ONNX file needs ONNX Runtime and a " +
		"program built with CGO_ENABLED=1")
}
