"""A kube-scheduler extender: it filters and scores nodes by the cost of placing the pod's job there."""
