"""Children: agents with journals of their own, which make attempts or read for their parent."""
