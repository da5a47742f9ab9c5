package ivfindex

import (
	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
)

// A workspace is what the lists' writer keeps from one transaction to the next.
type workspace struct {
	device lists.Device
	// A job only borrows the device, and must leave the writer's stream alone.
	belongsToJob bool
	// alarmed says that the caller has been told of a nearly full pool.
	alarmed bool
}

// NewWorkspace makes one for a new index, which takes over a device.
func NewWorkspace(device lists.Device) engine.Workspace { return &workspace{device: device} }

func (w *workspace) ForJob() engine.Workspace {
	return &workspace{device: w.device, belongsToJob: true}
}

func (w *workspace) Close() {
	if !w.belongsToJob {
		w.device.Close()
	}
}

func workspaceOf(t *engine.Txn) *workspace { return t.Workspace.(*workspace) }
