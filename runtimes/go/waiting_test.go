package gbdtlr

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"gbdtlr/internal/jsonlines"
)

// heldEngine keeps its first call waiting, as a long batch would.
type heldEngine struct {
	engine
	entered, resume  chan struct{}
	isTaken, isFreed atomic.Bool
}

func (h *heldEngine) score(r *request, prediction, raw []float64) error {
	if !h.isTaken.Swap(true) {
		close(h.entered)
		<-h.resume
	}
	if h.isFreed.Load() {
		return errors.New("freed under a call")
	}
	return h.engine.score(r, prediction, raw)
}

func (h *heldEngine) release() {
	h.isFreed.Store(true)
	h.engine.release()
}

// duringACall starts a change while a call is held, and scores until an answer shows the change.
func duringACall(t *testing.T, change func(s *Scorer, next string) error, shows func(old string, score Score, err error) bool) {
	suite, suffix := os.Getenv("GBDTLR_SUITE"), os.Getenv("GBDTLR_SUFFIX")
	if suite == "" || suffix == "" {
		t.Skip("needs the models that make test-runtimes writes")
	}
	records, unread := jsonlines.ReadFile(filepath.Join(suite, "old.jsonl"))
	scorer, unopened := Open(filepath.Join(suite, "old"+suffix), Options{})
	if err := errors.Join(unread, unopened); err != nil {
		t.Fatal(err)
	}
	defer scorer.Close()
	old := scorer.ModelID()
	held := &heldEngine{engine: scorer.current.engine, entered: make(chan struct{}), resume: make(chan struct{})}
	scorer.current.engine = held

	outcomes := make(chan error, 2)
	go func() {
		score, err := scorer.Score(records[0])
		if err == nil && score.ModelID != old {
			err = errors.New("the held call changed versions")
		}
		outcomes <- err
	}()
	<-held.entered
	go func() { outcomes <- change(scorer, filepath.Join(suite, "new"+suffix)) }()
	for len(outcomes) == 0 {
		if score, err := scorer.Score(records[0]); shows(old, score, err) {
			break
		}
		runtime.Gosched()
	}
	close(held.resume)
	if err := errors.Join(<-outcomes, <-outcomes); err != nil || !held.isFreed.Load() {
		t.Error("the old version must be freed, and only after its call:", err)
	}
}

func TestNoCallWaitsForAReloadThatWaitsForACall(t *testing.T) {
	duringACall(t, (*Scorer).Reload, func(old string, score Score, err error) bool {
		return err == nil && score.ModelID != old
	})
}

func TestCloseRefusesNewCallsAndWaitsForTheRest(t *testing.T) {
	duringACall(t, func(s *Scorer, _ string) error { return s.Close() },
		func(_ string, _ Score, err error) bool { return errors.Is(err, ErrClosed) })
}
