#error "a header that needs Linux was included off Linux"
