# Plain text as roff.

# Not gsub, because awks disagree about backslashes in its replacement.
function replace(text, old, new,    at, done)
{
	while ((at = index(text, old))) {
		done = done substr(text, 1, at - 1) new
		text = substr(text, at + length(old))
	}
	return done text
}

function escape(text)
{
	text = replace(text, "\\", "\\e")
	text = replace(text, "-", "\\-")
	text = replace(text, "'", "\\(aq")
	text = replace(text, "×", "\\(mu")
	text = replace(text, "≤", "\\(<=")
	return text ~ /^\./ ? "\\&" text : text
}

function begin_example() { print ".PP\n.RS 4\n.nf" }
function end_example() { print ".fi\n.RE" }
