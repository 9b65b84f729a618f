"""Finds calls whose outcome a patch changes.

A call is always Python source, so the same text is run, varied, shown, and made into a script or a test.

While the tests run on the base, `recorder` writes down their calls, with `callees` and `writer`. Then `comparison`
has `near` vary them, `worker` run them on each tree, `ranking` choose the few to show, and `shrinking` shorten those.
With Django, `django_calls` helps the recorder and `django_rows` the worker.
"""
