#error "missmeter must build where the kernel headers are missing or old"
