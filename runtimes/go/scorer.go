// Package gbdtlr scores raw records with a native or an ONNX file that gbdtlr-export wrote.
package gbdtlr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Record holds values by field name: numbers, booleans, strings, json.Number, or pointers to them.
// Nil and NaN are missing, and so is "" unless it is one of the field's categories. Fields that the
// model does not have are ignored. For a sparse file, it holds just a sparse row's entries.
type Record = map[string]any

// Score is a model's answer for one record.
type Score struct {
	// ModelID names the version that gave this score.
	ModelID string `json:"model_id"`
	// Prediction is one number, or a probability for each class of a multiclass model.
	Prediction []float64 `json:"prediction"`
	// Raw holds the scores ahead of the link function.
	Raw []float64 `json:"raw"`
}

// Column is a field that the model reads. Its Kind is "numeric", "string" or "integer".
type Column struct {
	Name string
	Kind string
}

// Options configures a Scorer. The zero value is ready to use.
type Options struct {
	// Optional lists the fields that a record may leave out. They are then missing.
	Optional []string
	// Threads is the number of threads for a single call to an ONNX file; 1 by default.
	Threads int
	// Library is the path of ONNX Runtime's shared library; $ONNXRUNTIME_LIBRARY by default.
	// It is loaded once, for the first ONNX file that the process opens.
	Library string
}

var (
	// ErrInput is wrapped by every error about a record.
	ErrInput = errors.New("bad input")
	// ErrBreaking is wrapped by the error for a version that would break callers.
	ErrBreaking = errors.New("it would break callers")
	// ErrClosed is returned once a Scorer has been closed.
	ErrClosed = errors.New("the scorer is closed")
)

// Scorer serves one model at a time. It is safe for concurrent use.
type Scorer struct {
	options  Options
	changing sync.Mutex   // gives reloads their turns, without holding up scoring
	swapping sync.RWMutex // guards the next two, and is never held during a call
	current  *version
	isClosed bool
}

// Open loads a native or an ONNX file, and refuses one that is damaged or fails its self-test.
// A native file is code: open only one that you trust.
func Open(path string, options Options) (*Scorer, error) {
	options.Optional = slices.Clone(options.Optional)
	loaded, err := load(path, options)
	if err != nil {
		return nil, err
	}
	for _, name := range options.Optional {
		if !slices.ContainsFunc(loaded.Columns, func(c Column) bool { return c.Name == name }) {
			loaded.release()
			return nil, fmt.Errorf("%w: the model has no field '%s' to make optional", ErrInput, name)
		}
	}
	return &Scorer{options: options, current: loaded}, nil
}

// Score scores one record.
func (s *Scorer) Score(record Record) (Score, error) {
	var scores [1]Score
	err := s.score(nil, []Record{record}, scores[:])
	return scores[0], err
}

// ScoreBatch scores records together, which is much faster than one by one.
func (s *Scorer) ScoreBatch(records []Record) ([]Score, error) {
	return s.ScoreCandidates(nil, records)
}

// ScoreCandidates scores each candidate, taking from the visitor the fields that it lacks.
func (s *Scorer) ScoreCandidates(visitor Record, candidates []Record) ([]Score, error) {
	scores := make([]Score, len(candidates))
	if err := s.score(visitor, candidates, scores); err != nil {
		return nil, err
	}
	return scores, nil
}

func (s *Scorer) score(visitor Record, candidates []Record, scores []Score) error {
	serving, err := s.beginCall()
	if err != nil {
		return err
	}
	defer serving.calls.Done()
	return serving.score(visitor, candidates, scores)
}

func (s *Scorer) beginCall() (*version, error) {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	if s.isClosed {
		return nil, ErrClosed
	}
	s.current.calls.Add(1)
	return s.current, nil
}

// ModelID identifies the model in service, as Model.id does in Python.
func (s *Scorer) ModelID() string {
	return s.describe().ModelID
}

// Classes lists the class labels; none for a regression. A lone prediction is the probability of
// the second.
func (s *Scorer) Classes() []any {
	return slices.Clone(s.describe().Classes)
}

// Columns lists the fields that the model reads.
func (s *Scorer) Columns() []Column {
	return slices.Clone(s.describe().Columns)
}

// Reload switches to another file, of either kind. It refuses one that is unsound, or that would
// break the callers of the model in service, which then stays. No call waits for it; it returns
// once the old model's calls have ended.
func (s *Scorer) Reload(path string) error {
	return s.reload(path, false)
}

// ForceReload is Reload for callers that are ready for new fields or outputs. It refuses only an
// unsound file.
func (s *Scorer) ForceReload(path string) error {
	return s.reload(path, true)
}

func (s *Scorer) reload(path string, force bool) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.isClosed {
		return ErrClosed
	}
	loaded, err := load(path, s.options)
	if err != nil {
		return err
	}
	previous := s.current
	changes := breakingChanges(&previous.description, &loaded.description, s.options.Optional)
	if len(changes) > 0 && !force {
		loaded.release()
		return fmt.Errorf("cannot switch to %s: %w: %s; once they are ready, use ForceReload",
			path, ErrBreaking, strings.Join(changes, "; "))
	}
	s.swapping.Lock()
	s.current = loaded
	s.swapping.Unlock()
	previous.release()
	return nil
}

// Close frees the model once the calls in progress have ended.
func (s *Scorer) Close() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.swapping.Lock()
	s.isClosed = true
	s.swapping.Unlock()
	s.current.release()
	return nil
}

func (s *Scorer) describe() *description {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	return &s.current.description
}
