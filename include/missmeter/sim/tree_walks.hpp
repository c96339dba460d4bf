#pragma once

#include <missmeter/sim/tap.hpp>

// What the red-black tree routines of libstdc++ are about to touch. These only read the tree.
namespace missmeter::detail::sim {

// The start of each node of a std::map or std::set. The header's parent is the root, and its children are the
// two ends.
struct [[gnu::may_alias]] tree_node {
    int black;
    const tree_node* parent;
    const tree_node* child[2];
};

class tree_walk {
  public:
    MISSMETER_DETAIL_HOT explicit tree_walk(const void* caller) noexcept : caller_(caller) {}

    // To the next node if `side` is 1, and to the one before if it is 0.
    MISSMETER_DETAIL_UNINSTRUMENTED void step(const tree_node* node, int side) const noexcept {
        const bool from_end =
            side == 0 && is_red(node) && node->parent != nullptr && parent_of(parent_of(node)) == node;
        if (from_end || node->parent == nullptr) return;
        if (const tree_node* const below = child_of(node, side)) {
            farthest(below, 1 - side);
            return;
        }
        for (const tree_node* above = parent_of(node); child_of(above, side) == node; above = parent_of(node))
            node = above;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void insert(const tree_node* node, const tree_node* parent, int side,
                                                const tree_node* header) const noexcept {
        record_range(node, sizeof *node, store_bit, caller_);
        write(&parent->child[side]);
        const tree_node* const root = parent_of(header);
        if (parent == header) return;
        for (bool linked = false; is_red(parent); linked = true) {
            const tree_node* const grandparent = parent_of(parent);
            const int parent_side = child_of(grandparent, 0) == parent ? 0 : 1;
            const tree_node* const uncle = child_of(grandparent, 1 - parent_side);
            write(parent);
            write(grandparent);
            if (!is_red(uncle)) {
                if (side != parent_side && linked) lift(node);
                lift(parent);
                break;
            }
            write(uncle);
            if (grandparent == root) break;
            node = grandparent;
            parent = parent_of(node);
            side = parent->child[0] == node ? 0 : 1;
        }
        write(root);
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void erase(const tree_node* doomed,
                                               const tree_node* header) const noexcept {
        // With two children, it trades places with the next node.
        const tree_node* node = doomed;
        if (child_of(doomed, 0) != nullptr && child_of(doomed, 1) != nullptr) {
            node = farthest(doomed->child[1], 0);
            record_range(node, sizeof *node, store_bit, caller_);
            write(&doomed->child[0]->parent);
            write(&doomed->child[1]->parent);
            unlink(doomed);
        }
        const tree_node* const heir = node->child[node->child[0] != nullptr ? 0 : 1];
        if (heir != nullptr) write(&heir->parent);
        unlink(node);
        const tree_node* const root = parent_of(header);
        if (is_red(node) || is_red(heir)) return;
        while (node != root && climbs_after_erase(node)) node = node->parent;
    }

  private:
    // One round of mending the path through `node`, which has lost a black node.
    MISSMETER_DETAIL_HOT bool climbs_after_erase(const tree_node* node) const noexcept {
        const tree_node* const parent = parent_of(node);
        const int side = child_of(parent, 0) == node ? 0 : 1;
        const tree_node* sibling = child_of(parent, 1 - side);
        const bool was_red = is_red(sibling);
        if (was_red) {
            lift(sibling);
            sibling = sibling->child[side];
        }
        write(sibling);
        const bool near_red = is_red(child_of(sibling, side));
        const bool far_red = is_red(child_of(sibling, 1 - side));
        if (!near_red && !far_red) return !is_red(parent) && !was_red;
        if (!far_red) lift(sibling->child[side]);
        lift(sibling);
        return false;
    }

    // A rotation that puts `node` in its parent's place.
    MISSMETER_DETAIL_UNINSTRUMENTED void lift(const tree_node* node) const noexcept {
        const tree_node* const parent = node->parent;
        const tree_node* const inner = node->child[parent->child[0] == node ? 1 : 0];
        if (inner != nullptr) write(&inner->parent);
        record_range(node, sizeof *node, store_bit, caller_);
        record_range(parent, sizeof *parent, store_bit, caller_);
        unlink(parent);
    }

    MISSMETER_DETAIL_HOT void unlink(const tree_node* node) const noexcept {
        const tree_node* const parent = parent_of(node);
        write(&parent->child[child_of(parent, 0) == node ? 0 : 1]);
    }
    MISSMETER_DETAIL_HOT const tree_node* farthest(const tree_node* node, int side) const noexcept {
        while (const tree_node* const below = child_of(node, side)) node = below;
        return node;
    }
    MISSMETER_DETAIL_HOT const tree_node* parent_of(const tree_node* node) const noexcept {
        touch(&node->parent, load_bit);
        return node->parent;
    }
    MISSMETER_DETAIL_HOT const tree_node* child_of(const tree_node* node, int side) const noexcept {
        touch(&node->child[side], load_bit);
        return node->child[side];
    }
    MISSMETER_DETAIL_HOT bool is_red(const tree_node* node) const noexcept {
        if (node != nullptr) touch(node, load_bit);
        return node != nullptr && node->black == 0;
    }
    MISSMETER_DETAIL_HOT void write(const void* field) const noexcept { touch(field, store_bit); }
    MISSMETER_DETAIL_HOT void touch(const void* field, word kind) const noexcept {
        MISSMETER_DETAIL_RECORD(reinterpret_cast<word>(field) << address_shift | kind | (sizeof(word) - 1),
                                caller_, {});
    }

    const void* caller_;
};

}  // namespace missmeter::detail::sim
