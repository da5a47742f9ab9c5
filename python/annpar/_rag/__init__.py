"""Texts and metadata beside an index: what `Retriever` and the frameworks' stores share."""
