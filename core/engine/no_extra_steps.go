package engine

// NoExtraSteps does nothing for each method of Kind that not every kind needs. A kind embeds it, and overrides what it does need.
type NoExtraSteps struct{}

func (NoExtraSteps) ExpectRemovals(int) error { return nil }

func (NoExtraSteps) Removed(*Txn, uint32) {}

func (NoExtraSteps) AfterWrite(*Txn) {}

func (NoExtraSteps) ForgetRemoved(*Base) error { return nil }

func (NoExtraSteps) ChooseStandIns(*Base, []uint32) {}

func (NoExtraSteps) Isolate(*Base, Workspace) (LazyCopy, error) { return nil, nil }

func (NoExtraSteps) CatchUp(*Txn, Workspace, int) (isDone bool) { return true }

func (NoExtraSteps) TakeFindings(_ *Base, _, _ Kind) {}
