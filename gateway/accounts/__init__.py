"""Each caller's own account on an upstream.

A wrapper around the upstream's backend adds the name of the caller's account to each call, as a
forwarded header. So the cache, sessions, faults and replicas keep callers apart as they do for any
such header. The header itself is never sent: the HTTP transport trades it for the account's current
token. A session therefore outlives a refresh, but not a new sign-in.
"""
