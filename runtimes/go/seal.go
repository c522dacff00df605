//go:build linux && !android && (amd64 || arm64)

package gbdtlr

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
)

const abi = 1

var target = map[string]string{"amd64": "linux-x86_64", "arm64": "linux-aarch64"}[runtime.GOARCH]

// checkSeal reads a native file's description, and refuses a file that is not safe to load here.
// The file ends with the description, its length, the SHA-256 of all before, and a mark.
func checkSeal(content []byte, described *description) error {
	content, isSealed := bytes.CutSuffix(content, []byte("GBDTLRSO"))
	end := len(content) - sha256.Size - 8
	if !isSealed || end < 0 {
		return errors.New("it has no gbdtlr metadata: it was cut or stripped, or is not from gbdtlr-export")
	}
	length, digest := binary.LittleEndian.Uint64(content[end:]), sha256.Sum256(content[:end+8])
	if !bytes.Equal(digest[:], content[end+8:]) || length > uint64(end) {
		return errors.New("it was altered or damaged: its checksum does not match")
	}
	metadata := content[end-int(length) : end]
	var built struct {
		ABI    int
		Target string
	}
	err := json.Unmarshal(metadata, &built)
	switch {
	case err == nil && built.ABI != abi:
		return fmt.Errorf("its interface has version %d; upgrade this library", built.ABI)
	case err == nil && built.Target != target:
		return fmt.Errorf("it was built for %s, and this is %s", built.Target, target)
	}
	return cmp.Or(err, json.Unmarshal(metadata, described))
}
