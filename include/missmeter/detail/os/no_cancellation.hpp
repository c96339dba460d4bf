#pragma once

#include <missmeter/detail/os/platform.hpp>

#if MISSMETER_DETAIL_LINUX

#include <pthread.h>

namespace missmeter::detail::os {

// While one lives, pthread_cancel waits. It unwinds the thread, which would end the process in a noexcept
// function.
class no_cancellation {
  public:
    no_cancellation() noexcept { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
    no_cancellation(const no_cancellation&) = delete;
    no_cancellation& operator=(const no_cancellation&) = delete;
    ~no_cancellation() { ::pthread_setcancelstate(before_, &before_); }

  private:
    int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace missmeter::detail::os

#endif
