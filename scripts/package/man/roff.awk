# Returns text that roff prints as it stands, so that it can be copied into a shell.
function escape(text,    escaped, i, character) {
	escaped = ""
	for (i = 1; i <= length(text); i++) {
		character = substr(text, i, 1)
		escaped = escaped (character in special ? special[character] : character)
	}
	gsub(/…/, "...", escaped)
	return escaped
}

# Prints a line that is never taken for a request, even if it starts with a dot.
function put(line) {
	print "\\&" line
}

# Starts a paragraph with a tag, as for a flag or a key.
function item(tag) {
	print ".TP"
	put(tag)
}

function bold(text) {
	return "\\fB" text "\\fR"
}

BEGIN {
	special["\\"] = "\\e"
	special["-"] = "\\-"
	special["'"] = "\\(aq"
	special["`"] = "\\(ga"
	special["~"] = "\\(ti"
	special["^"] = "\\(ha"
}
