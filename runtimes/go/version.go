package gbdtlr

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
)

// A longer batch is scored in parts, which bounds the memory that a call takes and keeps.
const rowsAtOnce = 4096

var errSelfTest = errors.New("it fails its self-test")

// description is what either kind of file says of its model.
type description struct {
	ModelID string `json:"model_id"`
	Link    string
	Outputs int
	Classes []any
	Columns []Column
	Sparse  *sparseRows
}

// An engine scores requests with one kind of file.
type engine interface {
	score(r *request, prediction, raw []float64) error
	selfTest(v *version) error
	release()
}

// version is one loaded model file.
type version struct {
	description
	fields []field
	engine engine         // nil once released
	calls  sync.WaitGroup // those in progress
}

func load(path string, options Options) (*version, error) {
	v := &version{}
	if err := v.load(path, options); err != nil {
		v.release()
		return nil, fmt.Errorf("cannot use %s as a model: %w", path, err)
	}
	return v, nil
}

func (v *version) load(path string, options Options) error {
	// The file is read once, so that it cannot change between its checks and its use.
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(content, []byte("\x7fELF")) {
		v.engine, err = openNative(content, &v.description)
	} else {
		v.engine, err = openONNX(content, options, &v.description)
	}
	if err != nil {
		return err
	}
	for _, c := range v.Columns {
		kind, isKnown := kinds[c.Kind]
		if !isKnown {
			return fmt.Errorf("field '%s' is of the kind %q; upgrade this library", c.Name, c.Kind)
		}
		f := field{name: c.Name, kind: kind}
		if v.Sparse != nil {
			f.leftOut, f.addsUp = v.Sparse.leftOut(), !v.Sparse.Named
		} else if slices.Contains(options.Optional, c.Name) {
			f.leftOut = cell{holds: missing}
		}
		v.fields = append(v.fields, f)
	}
	return v.engine.selfTest(v)
}

// score writes a Score for each candidate.
func (v *version) score(visitor Record, candidates []Record, scores []Score) error {
	if err := cmp.Or(v.Sparse.checkNames(visitor), v.Sparse.checkNames(candidates...)); err != nil {
		return err
	}
	r := requests.Get().(*request)
	defer requests.Put(r)
	size := len(candidates) * v.Outputs
	numbers := make([]float64, 2*size)
	prediction, raw := numbers[:size], numbers[size:]
	for first := 0; first < len(candidates); first += rowsAtOnce {
		last := min(first+rowsAtOnce, len(candidates))
		if err := r.fill(v.fields, visitor, candidates[first:last]); err != nil {
			return err
		}
		start, end := first*v.Outputs, last*v.Outputs
		if err := v.engine.score(r, prediction[start:end], raw[start:end]); err != nil {
			return err
		}
	}
	for row := range scores {
		start, end := row*v.Outputs, (row+1)*v.Outputs
		scores[row] = Score{v.ModelID, prediction[start:end:end], raw[start:end:end]}
	}
	return nil
}

// release frees a version that takes no more calls, once those in progress have ended.
func (v *version) release() {
	v.calls.Wait()
	if v.engine != nil {
		v.engine.release()
		v.engine = nil
	}
}
