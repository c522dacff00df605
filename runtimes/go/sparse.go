package gbdtlr

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// sparseRows describes the records of a sparse file, which may leave out any field.
type sparseRows struct {
	Width           uint64
	Named           bool
	AbsentIsMissing bool `json:"absent_is_missing"`
}

// String takes nil too, which is what a dense file has.
func (s *sparseRows) String() string {
	if s == nil {
		return "dense"
	}
	return fmt.Sprintf("sparse %+v", *s)
}

// leftOut is the value of an entry that a row does not have.
func (s *sparseRows) leftOut() cell {
	if s.AbsentIsMissing {
		return cell{holds: missing}
	}
	return cell{holds: number}
}

// sum joins two entries of one column, as a feature hasher does.
func sum(a, b cell) cell {
	if a.holds == missing || b.holds == missing {
		return cell{holds: missing}
	}
	total := math.Float64frombits(a.bits) + math.Float64frombits(b.bits)
	return cell{holds: number, bits: math.Float64bits(total)}
}

// checkNames refuses a misnamed field, which would else go unnoticed, since none is required.
func (s *sparseRows) checkNames(records ...Record) error {
	if s == nil || s.Named {
		return nil
	}
	for _, record := range records {
		for name := range record {
			digits, hasPrefix := strings.CutPrefix(name, "x")
			index, err := strconv.ParseUint(digits, 10, 64)
			if !hasPrefix || err != nil || index >= s.Width || (digits[0] == '0' && digits != "0") {
				return fmt.Errorf("%w: field '%s' is no column of the sparse rows, which have x0 to x%d",
					ErrInput, name, s.Width-1)
			}
		}
	}
	return nil
}
