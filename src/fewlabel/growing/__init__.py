"""Growing a labelled set: rounds of self-training, the test that admits labels, and what to ask a person."""
