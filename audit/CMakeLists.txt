add_library(snapvm_audit INTERFACE)
