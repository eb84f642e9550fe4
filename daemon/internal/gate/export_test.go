package gate

import "time"

// SetPatience must come before Server.
func (g *Gate) SetPatience(patience time.Duration) { g.patience = patience }
