//go:build linux && !android && (amd64 || arm64)

package gbdtlr

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// library is the engine for a native file. gbdtlr.h describes its functions.
type library struct {
	copy    int // a plain descriptor: a File would be closed, and its name reused, if Close is forgotten
	handle  uintptr
	outputs int64

	describe      func() **byte // the model's id comes first
	workspaceSize func() uintptr
	setUp         func(workspace *byte, size uintptr, outputs int64) int32
	runSelfTest   func(workspace *byte) int32
	message       func(workspace *byte) string
	// These two are called by address, which spares each call some reflection.
	scoreRecord, scoreCandidates uintptr

	pooling sync.Mutex
	idle    []*byte // workspaces; a sync.Pool would drop them, and they are slow to set up
}

func openNative(content []byte, described *description) (engine, error) {
	if err := checkSeal(content, described); err != nil {
		return nil, err
	}
	descriptor, err := unix.MemfdCreate("gbdtlr", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	l := &library{copy: descriptor, outputs: int64(described.Outputs)}
	err = l.load(content)
	if err == nil {
		err = l.bind()
	}
	if err == nil && unix.BytePtrToString(*l.describe()) != described.ModelID {
		err = errors.New("its code and its metadata are of different models")
	}
	if err != nil {
		l.release()
		return nil, err
	}
	return l, nil
}

// load maps a private copy, since a file that is overwritten kills whoever has it mapped. The copy
// stays open, because dlopen answers a name that it knows with the library that had it before.
func (l *library) load(content []byte) (err error) {
	name := fmt.Sprintf("/proc/self/fd/%d", l.copy)
	if err := os.WriteFile(name, content, 0); err != nil {
		return err
	}
	// The loader keeps its last error for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	l.handle, err = purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return err
}

func (l *library) bind() error {
	for name, function := range map[string]any{
		"gbdtlr_describe":         &l.describe,
		"gbdtlr_workspace_size":   &l.workspaceSize,
		"gbdtlr_init":             &l.setUp,
		"gbdtlr_self_test":        &l.runSelfTest,
		"gbdtlr_message":          &l.message,
		"gbdtlr_score":            &l.scoreRecord,
		"gbdtlr_score_candidates": &l.scoreCandidates,
	} {
		address, err := purego.Dlsym(l.handle, name)
		if err != nil {
			return err
		}
		if byAddress, is := function.(*uintptr); is {
			*byAddress = address
		} else {
			purego.RegisterFunc(function, address)
		}
	}
	return nil
}

func (l *library) selfTest(*version) error {
	if err := l.call(l.runSelfTest); err != nil {
		return fmt.Errorf("%w: %w", errSelfTest, err)
	}
	return nil
}

func (l *library) score(r *request, prediction, raw []float64) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(start(r.text))
	for _, cells := range [][]cell{r.shared, r.cells} {
		for at := range cells {
			if cells[at].holds == text {
				cells[at].bits += uint64(uintptr(start(r.text)))
			}
		}
	}
	return l.call(func(workspace *byte) int32 {
		var status uintptr
		if record := r.soleRecord(); record != nil {
			status, _, _ = purego.SyscallN(l.scoreRecord, uintptr(unsafe.Pointer(workspace)),
				uintptr(start(record)), uintptr(len(record)),
				uintptr(start(prediction)), uintptr(start(raw)))
		} else {
			for _, at := range r.own {
				r.shared[at] = cell{} // it is in the rows, and a sparse library would add it again
			}
			status, _, _ = purego.SyscallN(l.scoreCandidates, uintptr(unsafe.Pointer(workspace)),
				uintptr(start(r.shared)), uintptr(len(r.shared)),
				uintptr(start(r.cells)), uintptr(start(r.own)), uintptr(len(r.own)), uintptr(r.rows),
				uintptr(start(prediction)), uintptr(start(raw)))
		}
		return int32(status)
	})
}

// soleRecord gives the values of a request that has one row, and nil for any other.
func (r *request) soleRecord() []cell {
	if r.rows != 1 {
		return nil
	}
	for column, at := range r.own {
		r.shared[at] = r.cells[column]
	}
	return r.shared
}

func start[T any](values []T) unsafe.Pointer {
	return unsafe.Pointer(unsafe.SliceData(values))
}

// call lends the function a workspace, and turns its status into an error.
func (l *library) call(function func(workspace *byte) int32) error {
	workspace := l.takeIdle()
	if workspace == nil {
		size := l.workspaceSize()
		workspace = &make([]byte, size)[0] // Go does not move what is on its heap
		if l.setUp(workspace, size, l.outputs) != 0 {
			return errors.New(l.message(workspace))
		}
	}
	defer l.giveBack(workspace)
	if function(workspace) != 0 {
		return errors.New(l.message(workspace))
	}
	return nil
}

func (l *library) takeIdle() (workspace *byte) {
	l.pooling.Lock()
	defer l.pooling.Unlock()
	if last := len(l.idle) - 1; last >= 0 {
		workspace, l.idle = l.idle[last], l.idle[:last]
	}
	return workspace
}

func (l *library) giveBack(workspace *byte) {
	l.pooling.Lock()
	defer l.pooling.Unlock()
	l.idle = append(l.idle, workspace)
}

func (l *library) release() {
	if l.handle != 0 {
		purego.Dlclose(l.handle)
	}
	unix.Close(l.copy)
}
