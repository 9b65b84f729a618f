"""Finds calls whose outcome a patch changes.

A call is always Python source, so the same text is run, varied, shown, and made into a script or a test.

While the tests run on the base, `recorder` writes down their calls, with `callees` and `writer`. Then `comparison`
has `near` vary them, `worker` run them on each tree, and `ranking` choose the few to show. For a project that
uses Django, `django_calls` helps with the first, and `django_rows` with the second.
"""
