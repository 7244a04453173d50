"""Programs that start at once, because they fork a server that has already made their imports.

A fork is a process of its own, with its caller's arguments, environment, folder and open files.
"""
