#pragma once

// The parts of std::map, std::list and std::hash that are compiled into the C++ library, under the names that
// the linker knows. std::string needs none: from C++20 on it is compiled with the user's code.

#include <missmeter/sim/routine.hpp>
#include <missmeter/sim/tree_walks.hpp>

namespace missmeter::detail::sim {

struct [[gnu::may_alias]] list_node {
    const list_node* next;
    const list_node* previous;
};

// The two pointers that change when the list is cut just before `node`.
MISSMETER_DETAIL_UNINSTRUMENTED inline void record_cut(const list_node* node, const void* caller) noexcept {
    record_word(&node->previous, load_bit, caller);
    record_word(&node->previous->next, store_bit, caller);
    record_word(&node->previous, store_bit, caller);
}

MISSMETER_DETAIL_UNINSTRUMENTED inline void record_reversal(const list_node* head,
                                                            const void* caller) noexcept {
    const list_node* node = head;
    do {
        record_range(node, sizeof *node, load_bit, caller);
        record_range(node, sizeof *node, store_bit, caller);
        node = node->next;
    } while (node != head);
}

extern "C" {

// clang-format off
#if __has_include(<bits/c++config.h>) && !__has_include(<__config>)
#define MISSMETER_DETAIL_TREE_STEP(name, side) \
    MISSMETER_DETAIL_PRECEDE(void*, name, (const tree_node* node), (node), tree_walk(caller).step(node, side))
MISSMETER_DETAIL_TREE_STEP(_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base, 1)
MISSMETER_DETAIL_TREE_STEP(_ZSt18_Rb_tree_incrementPKSt18_Rb_tree_node_base, 1)
MISSMETER_DETAIL_TREE_STEP(_ZSt18_Rb_tree_decrementPSt18_Rb_tree_node_base, 0)
MISSMETER_DETAIL_TREE_STEP(_ZSt18_Rb_tree_decrementPKSt18_Rb_tree_node_base, 0)
MISSMETER_DETAIL_PRECEDE(void, _ZSt29_Rb_tree_insert_and_rebalancebPSt18_Rb_tree_node_baseS0_RS_,
                         (bool left, const tree_node* node, const tree_node* parent, const tree_node* header),
                         (left, node, parent, header), tree_walk(caller).insert(node, parent, left ? 0 : 1, header))
MISSMETER_DETAIL_PRECEDE(void*, _ZSt28_Rb_tree_rebalance_for_erasePSt18_Rb_tree_node_baseRS_,
                         (const tree_node* node, const tree_node* header), (node, header),
                         tree_walk(caller).erase(node, header))

MISSMETER_DETAIL_PRECEDE(void, _ZNSt8__detail15_List_node_base7_M_hookEPS0_,
                         (const list_node* node, const list_node* before), (node, before),
                         record_range(node, sizeof *node, store_bit, caller), record_cut(before, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZNSt8__detail15_List_node_base9_M_unhookEv, (const list_node* node), (node),
                         record_range(node, sizeof *node, load_bit, caller),
                         record_word(&node->previous->next, store_bit, caller),
                         record_word(&node->next->previous, store_bit, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZNSt8__detail15_List_node_base11_M_transferEPS0_S1_,
                         (const list_node* before, const list_node* first, const list_node* last),
                         (before, first, last),
                         record_cut(last, caller), record_cut(first, caller), record_cut(before, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZNSt8__detail15_List_node_base10_M_reverseEv, (const list_node* head), (head),
                         record_reversal(head, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZNSt8__detail15_List_node_base4swapERS0_S1_,
                         (const list_node* a, const list_node* b), (a, b),
                         record_cut(a, caller), record_cut(a->next, caller),
                         record_cut(b, caller), record_cut(b->next, caller))

MISSMETER_DETAIL_WRAP(word, _ZSt11_Hash_bytesPKvmm, (const void* s, word n, word seed), (s, n, seed), call.reads(s, n))
#endif
// clang-format on
}

}  // namespace missmeter::detail::sim
