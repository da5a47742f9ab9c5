package core

import "annpar/core/indexfile"

const overdueSection = "overdue"

func (u *upkeep) overdueSections() []indexfile.Section {
	rows := u.overdue
	if u.job != nil {
		rows = u.job.written
	}
	if rows == 0 {
		return nil
	}
	return []indexfile.Section{optional(overdueSection, indexfile.EncodeWords([]any{&rows}))}
}

func readOverdue(file *indexfile.Reader) (rows int) {
	if file.Has(overdueSection, sectionVersion) {
		file.Words(overdueSection, sectionVersion, []any{&rows})
	}
	return min(max(rows, 0), MaxVectors)
}
