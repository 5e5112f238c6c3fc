repo:
  namespace: hipkiln
  api: v2.0
