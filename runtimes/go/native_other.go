//go:build !linux || android || !(amd64 || arm64)

package gbdtlr

import "errors"

func openNative([]byte, *description) (engine, error) {
	return nil, errors.New("a native file needs Linux on x86-64 or aarch64; use the ONNX file here")
}
