package systemd

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/sirupsen/logrus"
)

// UseJournal sends the log to the journal, with its fields, if that is where standard error goes.
func UseJournal(log *logrus.Logger) {
	if connected, _ := journal.StderrIsJournalStream(); connected && journal.Enabled() {
		log.AddHook(journalHook{})
		log.SetOutput(io.Discard)
	}
}

type journalHook struct{}

func (journalHook) Levels() []logrus.Level { return logrus.AllLevels }

func (journalHook) Fire(entry *logrus.Entry) error {
	priority := journal.PriInfo
	switch {
	case entry.Level <= logrus.ErrorLevel:
		priority = journal.PriErr
	case entry.Level == logrus.WarnLevel:
		priority = journal.PriWarning
	}
	// In the message too, since journalctl shows no fields unless asked.
	message, fields := entry.Message, map[string]string{"SYSLOG_IDENTIFIER": "sandboxd"}
	for _, key := range slices.Sorted(maps.Keys(entry.Data)) {
		value := fmt.Sprint(entry.Data[key])
		fields[strings.ToUpper(key)] = value
		message += fmt.Sprintf(" %s=%q", key, value)
	}
	return journal.Send(message, priority, fields)
}
