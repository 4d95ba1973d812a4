"""GKE for a sandbox: a real kube-apiserver on real etcd, and a stand-in for Google's controllers.

Like the real ones, the stand-in is a client of Compute Engine, which here is the emulator. So a
slice has one state machine whichever way it is asked for, and injected faults reach both ways.
"""
