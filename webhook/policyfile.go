package webhook

import "secgroups.dev/kubectl-secgroups/pkg/access"

// loadPolicy puts a file's policy in force. With no good policy to fall back on, a broken one is an error.
func (h *Handler) loadPolicy(path string) (*access.File, error) {
	file := &access.File{Path: path}
	file.Changed = func(p *access.Policy, err error) {
		if err != nil {
			h.metrics.policyBroken.Set(1)
			h.log.Error("the policy file is broken; the last good one stays in force", "error", err.Error())
			return
		}
		h.policy.Store(p)
		h.metrics.policyBroken.Set(0)
		h.log.Info("policy loaded", "file", path)
	}

	p, err := file.Load()
	if err == nil {
		file.Changed(p, nil)
	}
	return file, err
}
