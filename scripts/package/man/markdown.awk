# Turns a page of the docs into roff. Each row of a table becomes a tagged paragraph.

# Replaces each link with its text, and the name of the page if it is another one.
function unlink(text,    done, link, target) {
	done = ""
	while (match(text, /\[[^][]*\]\([^)]*\)/)) {
		done = done substr(text, 1, RSTART - 1)
		split(substr(text, RSTART + 1, RLENGTH - 2), link, /\]\(/)
		text = substr(text, RSTART + RLENGTH)
		target = link[2]
		sub(/#.*/, "", target)
		done = done link[1] (target == "" ? "" : " (docs/" target ")")
	}
	return done text
}

function inline(text,    parts, count, i, roff) {
	count = split(unlink(text), parts, "`")
	roff = ""
	for (i = 1; i <= count; i++)
		roff = roff (i % 2 ? escape(parts[i]) : bold(escape(parts[i])))
	return roff
}

/^```/ {
	verbatim = !verbatim
	print (verbatim ? ".RS\n.nf" : ".fi\n.RE")
	next
}

verbatim {
	put(escape($0))
	next
}

/^# / || /^\|-/ { next }

/^$/ {
	columns = 0
	print ".PP"
	next
}

/^##+ / {
	print ($1 == "##" ? ".SH " : ".SS ") inline(substr($0, length($1) + 2))
	next
}

/^\|/ && !columns {
	columns = split(substr($0, 3, length($0) - 3), titles, / ?\| ?/)
	next
}

/^\|/ {
	split(substr($0, 3, length($0) - 3), cells, / ?\| ?/)
	item(inline(cells[1]))
	for (column = 2; column <= columns; column++) {
		if (cells[column] !~ /[^ ]/)
			continue
		title = titles[column]
		sub(/ +$/, "", title)
		put((title == "Meaning" ? "" : inline(title) ": ") inline(cells[column]))
		print ".br"
	}
	next
}

/^- / {
	print ".IP \\(bu 2"
	$0 = substr($0, 3)
}

{
	sub(/^ +/, "")
	put(inline($0))
}
