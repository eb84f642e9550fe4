# Turns a program's --help into roff. depth is 1 for the program, and more for a subcommand.

function end_block() {
	if (verbatim)
		print ".fi"
	verbatim = 0
	heading = ""
}

/^$/ {
	end_block()
	print ".PP"
	next
}

/^[A-Z][A-Za-z ]*:$/ {
	heading = $0
	if (heading != "Global Flags:")
		print ".SS " substr(heading, 1, length(heading) - 1)
	next
}

# The program's own part of the page has these already, and its summary is in NAME.
heading == "Global Flags:" || /^Use ".* --help"/ || (depth > 1 && /^ +-h, --help /) || (depth == 1 && NR == 1) {
	next
}

heading ~ /^(Usage|Examples|Aliases):/ {
	if (!verbatim)
		print ".nf"
	verbatim = 1
	put(escape(substr($0, 3)))
	next
}

# A row of two columns: a command or a flag, and what it does.
/^  / {
	sub(/^ +/, "")
	if (match($0, heading ~ /Commands/ ? " +" : "  +")) {
		item(bold(escape(substr($0, 1, RSTART - 1))))
		$0 = substr($0, RSTART + RLENGTH)
	}
}

{ put(escape($0)) }

END { end_block() }
