add_library(snapvm_policy INTERFACE)
