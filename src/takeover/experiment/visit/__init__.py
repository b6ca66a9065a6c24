"""A participant's visit: enrollment, planning and the execution of the protocol's steps."""
