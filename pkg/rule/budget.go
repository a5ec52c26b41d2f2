package rule

// Budget bounds the work of asking targets who they admit. A step is one source of one rule, looked at once.
//
// Once it is spent, those targets admit no one. So whoever set the budget must check Spent, and discard every answer
// since the last check. A nil budget has no bound.
type Budget struct{ left int }

// NewBudget returns a budget of that many steps.
func NewBudget(steps int) *Budget { return &Budget{left: steps} }

// Spend takes steps from the budget, and reports whether it had them.
func (b *Budget) Spend(steps int) bool {
	if b == nil {
		return true
	}
	b.left -= steps
	return !b.Spent()
}

// Spent reports whether the work has gone past the budget.
func (b *Budget) Spent() bool { return b != nil && b.left < 0 }
