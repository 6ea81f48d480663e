from seamline.load.dedupe import Candidate as Candidate, Rules as Rules  # FORWARD  # noqa: I001
