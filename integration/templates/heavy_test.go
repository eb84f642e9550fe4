//go:build integration && heavy

package templates_test

import "testing"

func TestHeavyTwoHundredGenerations(t *testing.T) { persistOften(t, 200) }

func TestHeavyFortyKillsDuringSaves(t *testing.T) { killDuringSaves(t, 40) }
