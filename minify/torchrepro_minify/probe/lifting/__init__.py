"""Copying a running function, and what it needs, into one file.

A frame is lifted from the live objects of an eager run, a library's as much as the user's. Only the lines that ran are
copied, with their classes' bases and metaclasses, and only the attributes that those lines name. Decorators are left
out at first, and copied if the fault then does not show. Code that asks whether it is being compiled is first copied
with the branches that Dynamo takes.
"""
