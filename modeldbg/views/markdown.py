"""A result as a few lines of Markdown, to paste into a bug tracker."""

import re

from modeldbg.text import node_list, printable
from modeldbg.views.provenance import provenance, without_folders
from modeldbg.views.scene import heading, preparation
from modeldbg.views.subject import subject_of

MOST = 8  # findings, and notes


def summary(thing: object) -> str:
    subject = subject_of(thing)
    top, findings = heading(subject), subject.findings
    files = [*getattr(thing, "sources", ()), *(model.path for model in subject.models)]

    def text(words: str) -> str:
        """Escaped, so that a name from a model is no tag, link or mention."""
        line = printable(" ".join(without_folders(words, files).split()))
        return re.sub(r"[\\`*\[\]<>&|~@#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)

    verdict = top.verdict and f"{top.verdict.upper()}: "
    lines = [f"**{verdict}{text(top.title)}**, {text(top.subtitle)}", ""]
    if top.headline and (subject.overview or not findings):
        lines += [text(top.headline), ""]
    for finding in findings[:MOST]:
        where = node_list(finding.nodes).capitalize() if finding.nodes else "Inputs or outputs"
        proof = "" if subject.overview else " Proven by replay." if finding.proven else " The cause is not proven."
        lines.append(f"- **{where}**: {text(finding.summary)}{proof}")
        details = (("Error", finding.pattern), ("To do", finding.advice))
        lines += [f"  - {label}: {text(words)}" for label, words in details if words]
    lines += [f"- Note: {text(note.summary)}" for note in subject.notes[:MOST]]
    if more := len(findings[MOST:]) + len(subject.notes[MOST:]):
        lines.append(f"- ... and {more} more, which the report has.")
    facts = [("Nodes", top.coverage), *(("Input", line) for line in preparation(subject)[:MOST])]
    facts += provenance(subject, "")
    lines += ["", "| | |", "|---|---|", *(f"| {label} | {text(words)} |" for label, words in facts if words)]
    if command := getattr(thing, "command", ""):
        lines += ["", "    " + printable(command).replace("\n", "\\n")]
    return "\n".join(lines) + "\n"
